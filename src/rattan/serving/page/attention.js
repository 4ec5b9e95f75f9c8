// One sentence: its source, under its tree if it has one, and a button for each word written.
const LEVEL = 12;
const NODE_RADIUS = 5;

function token(tag, name) {
  const element = document.createElement(tag);
  element.className = "token";
  element.textContent = name.replace("▁", " ");
  return element;
}

function shape(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

// Both draw upwards from y = 0, and return the height that they need.
function drawDependencies(svg, heads, xs) {
  let height = 0;
  heads.forEach((head, word) => {
    if (!head) return;
    const rise = LEVEL * Math.sqrt(Math.abs(head - 1 - word)) * 1.5;
    const [from, to] = [xs[head - 1], xs[word]];
    svg.append(shape("path", { d: `M${from} 0C${from} ${-rise} ${to} ${-rise} ${to} 0m-3 -5l3 5l3 -5` }));
    height = Math.max(height, rise * 0.8);
  });
  return height;
}

function drawConstituents(svg, children, xs, nodes) {
  const ys = xs.map(() => 0);
  for (const [left, right] of children) {
    const [x, y] = [(xs[left] + xs[right]) / 2, Math.min(ys[left], ys[right]) - LEVEL];
    svg.prepend(shape("path", { d: `M${xs[left]} ${ys[left]}V${y}H${xs[right]}V${ys[right]}` }));
    nodes.push(svg.appendChild(shape("circle", { cx: x, cy: y, r: NODE_RADIUS })));
    xs.push(x);
    ys.push(y);
  }
  return NODE_RADIUS + 1 - Math.min(...ys);
}

export function attentionView({ source, target, weights, heads, children }) {
  const nodes = source.slice(0, source.length - (children?.length ?? 0)).map((name) => token("span", name));
  const buttons = target.filter((name) => name !== "</s>").map((name) => token("button", name));
  const [element, above, below] = ["div", "div", "div"].map((tag) => document.createElement(tag));
  above.className = heads || children ? "source with-tree" : "source";
  above.append(...nodes);
  below.append(...buttons);
  element.append(above, below);

  buttons.forEach((button, row) => {
    const strongest = source[weights[row].indexOf(Math.max(...weights[row]))];
    button.title = `attends most to ${strongest.replace("▁", "")}`;
    button.tabIndex = row ? -1 : 0;
    button.onpointerenter = button.onfocus = button.onclick = () => {
      nodes.forEach((node, column) => node.style.setProperty("--weight", weights[row][column]));
      buttons.forEach((other) => other.setAttribute("aria-pressed", other === button));
    };
    button.onkeydown = ({ key }) => buttons[row + ({ ArrowLeft: -1, ArrowRight: 1 }[key] ?? NaN)]?.focus();
  });

  // Only once the words are on the page do they have places.
  function drawTree() {
    if (!heads && !children) return;
    const left = above.getBoundingClientRect().left;
    const xs = nodes.map((node) => node.getBoundingClientRect()).map((box) => box.left + box.width / 2 - left);
    const svg = shape("svg", { role: "img", "aria-label": "The source's syntax tree", width: above.scrollWidth });
    const height = heads ? drawDependencies(svg, heads, xs) : drawConstituents(svg, children, xs, nodes);
    svg.setAttribute("height", height);
    svg.setAttribute("viewBox", `0 ${-height} ${above.scrollWidth} ${height}`);
    above.prepend(svg);
  }
  return { element, drawTree };
}
