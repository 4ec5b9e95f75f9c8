// Text from the user and from the models is only ever set with textContent or append.
import { attentionView } from "./attention.js";

const PAUSE_IN_TYPING = 200;
const ALTERNATIVES = 3;
const [text, key, results, choices] = ["text", "key", "results", "models"].map((id) => document.getElementById(id));
const models = await (await fetch("models")).json();
let timer;
let requests = new AbortController();

async function post(path, body, signal) {
  const response = await fetch(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...body, api_key: key.value }),
    signal,
  });
  const answer = await response.json();
  if (response.status === 403) document.getElementById("key-row").hidden = false;
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function fill(group, children) {
  group.lastElementChild.replaceChildren(...children);
  group.hidden = !children.length;
}

async function show(model, signal) {
  const [error, translation, alternatives, attention] = [".error", ".translation", ".alternatives", ".attention"].map(
    (selector) => model.card.querySelector(selector),
  );
  const asked = { q: text.value, model: model.name, source: model.source, target: model.target };
  try {
    // Asking for alternatives may widen the beam, and so change the best translation.
    const { translatedText } = await post("translate", asked, signal);
    [translation.textContent, error.textContent] = [translatedText, ""];
    attention.hidden = alternatives.hidden = true;
    const more = await post("translate", { ...asked, alternatives: ALTERNATIVES }, signal);
    const others = [more.translatedText, ...more.alternatives].filter((one) => one && one !== translatedText);
    fill(alternatives, others.map((textContent) => Object.assign(document.createElement("li"), { textContent })));
    const views = (await post("explain", asked, signal)).sentences.map(attentionView);
    fill(attention, views.map((view) => view.element));
    views.forEach((view) => view.drawTree());
  } catch (failure) {
    if (!signal.aborted) error.textContent = failure.message;
  }
}

function refresh() {
  requests.abort();
  requests = new AbortController();
  for (const model of models) {
    model.card.hidden = !model.box.checked;
    if (model.box.checked) show(model, requests.signal);
  }
}

for (const model of models) {
  model.card = document.getElementById("result").content.firstElementChild.cloneNode(true);
  model.card.querySelector("h2").textContent = model.name;
  model.card.querySelector(".about").textContent = model.description;
  model.card.querySelector(".translation").lang = model.target;
  model.box = Object.assign(document.createElement("input"), { type: "checkbox" });
  model.box.checked = model.source === models[0].source;
  const label = document.createElement("label");
  label.append(model.box, " ", model.name);
  choices.append(label);
  results.append(model.card);
}
choices.hidden = models.length < 2;
document.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(refresh, PAUSE_IN_TYPING);
});
refresh();
