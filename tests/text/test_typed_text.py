"""Text as people type it, through a pipeline whose model is a function of the test's."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rattan.data.conventions import learn_conventions
from rattan.text.processing.checks import flags_of
from rattan.text.processing.number_check import has_changed_number
from rattan.text.processing.pipeline import Output, TextPipeline, segments_of
from rattan.text.processing.stand_ins import fitted
from rattan.text.processing.training_form import training_form
from rattan.text.tokenizers.subwords import Subwords
from rattan.text.tokenizers.tokenizer import Tokenizer
from rattan.text.tokenizers.vocabulary import STAND_INS

PAIRS = [
    ("A dog sees us, and we save the fish.", "Ein Hund sieht uns, und wir retten den Fisch."),
    ("In the US a quick boy holds one ball?", "In den USA hält ein flinker Junge einen Ball?"),
    ("It costs 1,250.75 just now: my zebra - ox!", "Es kostet gerade 1.250,75: mein Zebra!"),
    ("We have 3 million balls for Paris.", "Wir haben 300万 Bälle für Paris."),
    ('We have "a ball".', 'Wir haben "einen Ball".'),
    ("We have 8 million balls.", "Wir haben 800万 Bälle."),
    ("It is \u0645\u06cc\u200c\u0631\u0648\u062f.", "Es geht."),
] * 8
CONVENTIONS = learn_conventions(PAIRS)
FIRST = STAND_INS[0]


@pytest.fixture(scope="module")
def pipeline():
    lines = [line for pair in PAIRS for line in pair]
    vocabulary = Subwords.learn(lines, algorithm="bpe", size=500, threads=1, symbols=STAND_INS)
    return TextPipeline(
        source=Tokenizer(vocabulary, None),
        target=Tokenizer(vocabulary, None),
        conventions=CONVENTIONS,
        source_language="en",
        target_language="de",
        longest_in_training=150,
        splits_sentences=True,
        copies_unknown=False,
        tokenized=False,
        output_tokenized=False,
    )


def read(pipeline, line):
    return [segment.text for segment in segments_of(pipeline.preprocess(line))]


def translate(pipeline, line, model=str, log_prob=0.0):
    layout = pipeline.preprocess(line)
    written = pipeline.target.encode([model(one.text) for one in segments_of(layout)])
    return pipeline.postprocess(layout, (Output(ids, None, log_prob) for ids in written))


@pytest.mark.parametrize(
    "line",
    [
        "WE SAVE THE FISH FOR PARIS.",
        "We Save the Fish for Paris.",
        "We\u00a0sa\u00adve the \ufb01sh\u200b for Paris.",
        "  - We &save the <b>fish</b> 🐟 for **Paris**.\t",
        "We SAVE the fish for Paris.",
    ],
)
def test_the_model_reads_the_plain_sentence(pipeline, line):
    assert read(pipeline, line) == ["We save the fish for Paris."]


@pytest.mark.parametrize("line", ["In the US a dog sees us.", PAIRS[6][0], PAIRS[3][0]])
def test_case_joiners_and_numbers_that_matter_reach_the_model(pipeline, line):
    assert read(pipeline, line) == [line]


@pytest.mark.parametrize(
    "line",
    [
        "WE SAVE THE FISH.",
        "We SAVE the fish.",
        "\t 2) We save\tthe fish  ",
        "A boy 👩‍🔬 sees Łódź and 東京, €50 and my_file.txt.",
        "We hold %count%, $NAME$, :count, %#@balls@, {0}, $(ARG1), %1$s and [X12X] for %PRODUCT.",
        "We hold {n, plural, one {# ball} other {# balls}}.",
        "A dog&nbsp;sees us.\\nWe save the fish &amp; the ball.",
        'We <a :href="x" v-cloak>save</a> the [fish](https://a.org/b).',
        "&Save the fish:",
        "<p>We save</p><p>the fish<br>A dog</p>",
        "We hold <Enter> and Ctrl+Ö for US$10, {first name}, 5%s and $1$2.",
        "We **save the fish. We hold** the ball.",
        "We save (*.*), (*.txt), (*) and the f***.",
        "{% if a %}We save the fish{% endif %}",
        "We save (~2) for dog_ball.",
        "We do not &save the fish.",
        "We hold <%= name %>, \\(name) and [[count]] <% if dog %>now<% end %>",
        "We hold Console.WriteLine and System.IO.",
        "We hold 50 µg at 20 °C.",
        "We don&#39;t save &quot;the fish&quot; && the ball.",
        '<name> sees "<name>" and a ball<String>, <my ball> now.',
        "We hold 10\u00a0balls.",
        "We save the dog/fish/ball for Python 3.11 and in 3.2.",
    ],
)
def test_a_model_that_copies_gives_the_line_back(pipeline, line):
    assert translate(pipeline, line)[0] == line


@given(st.text("aB .,:-%{}<>/&_*#1\t\u00a0😀中", max_size=30))
def test_no_digit_or_emoji_is_lost_whatever_the_model_writes(pipeline, line):
    text, _ = translate(pipeline, line, lambda _: "Hund")
    assert [text.count(one) for one in "1😀\t"] == [
        line.count(one) for one in "1😀\t"
    ] or line.isspace()


@pytest.mark.parametrize(
    ("line", "written", "expected", "flags"),
    [
        ("dog", "Hund Hund Hund Hund.", "Hund", {"repetition"}),
        ("quick", "từ từ", "từ từ", set()),
        ("We save.", "谢谢。", "谢谢。", set()),
        ("ball, ball, ball", "Ball Ball Ball", "Ball Ball Ball", set()),
        ("It costs 9,100.5.", f"Es kostet {FIRST}.", "Es kostet 9.100,5.", set()),
        ("We have 3 million.", "Wir haben 300万.", "Wir haben 300万.", set()),
        ("We have 3 million.", "Wir haben 700万.", "Wir haben 700万.", {"number_changed"}),
        ("47 balls.", "Bälle.", "47 Bälle.", {"misplaced"}),
        ("&Save the fish", "Fisch speichern.", "Fisch &speichern", set()),
        ("_Save the fish", "保存", "保存(_S)", set()),
        (PAIRS[0][0], "Ein Hund.", "Ein Hund.", {"too_short"}),
        ("We have 2.5 kg.", f"Wir halten {FIRST}.", "Wir halten 2,5 kg.", set()),
        (
            "We have the ball for Paris.",
            "Wir, die die die Bälle für Paris haben.",
            "Wir, die die die Bälle für Paris haben.",
            set(),
        ),
        ('We have "us."', 'Wir halten "uns".', 'Wir halten "uns".', set()),
        ("We save us।", "Wir retten uns.", "Wir retten uns.", set()),
        ("We save us！", "Wir retten uns.", "Wir retten uns!", set()),
        ("A boxer.", "Ein Boxer.", "Ein Boxer.", {"unknown_word"}),
        ("Москва слезам не верит", "", "Москва слезам не верит", {"untranslated"}),
    ],
)
def test_what_is_made_of_an_output(pipeline, line, written, expected, flags):
    assert translate(pipeline, line, lambda _: written) == (expected, flags)


def test_the_escapes_of_a_tokenised_line_are_neither_words_nor_numbers(pipeline):
    source, output = "We &quot; save &quot; &#91; us", "Wir retten uns"
    flags = flags_of(source, output, 0, pipeline.conventions, ratio=1)
    assert list(flags) == []


def test_capitals_follow_the_scripts_of_both_sides(pipeline):
    turkish = replace(pipeline, target_language="tr")
    assert translate(turkish, "A DOG", lambda _: "bir it")[0] == "BİR İT"
    chinese = replace(
        pipeline, conventions=learn_conventions([("我喜欢NBA。", "I like the NBA.")] * 9)
    )
    assert translate(chinese, "我喜欢NBA。", lambda _: "I like it.")[0] == "I like it."
    assert learn_conventions([("bu kız iyi", "good girl")] * 9).usual_form("KIZ") == "kız"


def test_a_title_may_have_hyphens_and_apostrophes(pipeline):
    assert read(pipeline, "We Save The Dog's Zebra-balls.") == ["We save the dog's zebra-balls."]


def test_a_number_that_is_spelt_out_makes_no_unit_of_the_next_word():
    pairs = [(f"I see {count} people.", "Ich sehe viele Leute.") for count in range(10)]
    assert not learn_conventions(pairs).has("#people")
    assert CONVENTIONS.has("#million")


def test_a_sentence_may_end_in_a_single_letter(pipeline):
    assert read(pipeline, "We hold ball B. The dog sees us.") == [
        "We hold ball B.",
        "The dog sees us.",
    ]


def test_an_improbable_output_is_flagged(pipeline):
    assert translate(pipeline, "A dog.", log_prob=-30)[1] == {"low_probability"}


def test_no_part_is_longer_than_the_corpus_has_them(pipeline):
    parts = read(pipeline, "a dog sees us " * 40)
    assert " ".join(parts).split() == ("a dog sees us " * 40).split()
    assert max(map(len, parts)) <= CONVENTIONS.usual_length


def test_only_the_stand_ins_of_the_source_may_be_written(pipeline):
    [segment] = segments_of(pipeline.preprocess("We have 47."))
    banned = "".join(pipeline.target.names(pipeline.banned_tokens(segment)))
    assert FIRST not in banned
    assert STAND_INS[1] in banned
    assert "<" in banned


def test_a_pair_is_trained_on_as_it_will_be_translated():
    pair = "~Save <b>%1</b> For 1,000.5", "<b>%1</b> für 1.000,5 ~speichern"
    source, target = training_form(*pair, CONVENTIONS)
    first, second = (one for one in source if one in STAND_INS)
    assert (source, target) == (f"Save {first} for {second}", f"{first} für {second} speichern")
    assert training_form("We have 47.", "Wir haben viele.", CONVENTIONS)[0] == "We have 47."


@pytest.mark.parametrize(
    ("line", "count"),
    [
        ("We save it at 6 p.m. We hold it.", 2),
        ("We save it at 6 p.m. Monday in Paris.", 1),
        ("We save it in the U.S. They hold it.", 2),
        ("The U.S. Dog sees us.", 1),
        ("We save it for Paris.The dog sees us.", 2),
        ("We save it for John.Smith and us.", 1),
        ("We save Dog.Ball for us.", 1),
    ],
)
def test_where_a_point_ends_a_sentence(pipeline, line, count):
    assert len(read(pipeline, line)) == count


def test_spaces_inside_tags_still_part_the_words(pipeline):
    assert translate(pipeline, "We<t/><c> save</c>")[0] == "We <t/><c>save</c>"


def test_an_ending_that_the_corpus_lacks_comes_once(pipeline):
    calm = replace(CONVENTIONS, alphabet=CONVENTIONS.alphabet.replace("!", ""))
    for line in ("We save the fish!!!", "We save the fish! 😀", "We save <b>the fish</b>!"):
        assert translate(replace(pipeline, conventions=calm), line)[0] == line


@pytest.mark.parametrize(
    ("source", "output", "has_changed"),
    [
        ("100 mg", "1000 mg", True),
        ("0.05 mg", "5 mg", True),
        ("1.5 kg", "15 kg", True),
        ("3 pills", "15 Pillen", True),
        ("$1,250.75", "$1,250,75", True),
        ("$1,250.70", "1.250,7 $", False),
        ("1,50,000 men", "150\u00a0000 Mann", False),
        ("1.5 million", "150万", False),
        ("1.5 million", "1.500.000", False),
        ("3 million", "30 Millionen", True),
        ("50 dogs, 250 miles", "500 Hunde, 250 Meilen", True),
        ("10,000 dogs", "10 000 Hunde", False),
        ("at 7:30 p.m.", "um 19.30 Uhr", False),
        ("at 6 p.m.", "um 18.00 Uhr", False),
        ("on 03/24/2025", "am 24.3.2025", False),
        ("٣٤ men", "34 Mann", False),
    ],
)
def test_a_number_is_judged_by_its_value(source, output, has_changed):
    assert has_changed_number(source, output, CONVENTIONS) == has_changed


def test_a_price_is_copied_even_for_a_model_that_is_good_at_numbers(pipeline):
    fluent = replace(pipeline, conventions=replace(CONVENTIONS, copies_numbers=False))
    assert read(fluent, "We hold 500 for $1,000.00.") == [f"We hold 500 for {FIRST}."]


def test_a_published_model_reads_a_bare_number_only_for_a_count():
    published = replace(CONVENTIONS, is_published=True)
    spans = ["%d", "{count}", "12 kg", "{city}", "%s", "03/04/2025"]
    assert [fitted("32", raw, published) for raw in spans] == ["32"] * 3 + ["X32"] * 3
    assert fitted("32", "{city}", CONVENTIONS) == "32"


@pytest.mark.parametrize(
    ("line", "seen"),
    [
        ("We save _the fish_ now.", ["We save the fish now."]),
        ("We save the fish.[1] A dog sees us.[2]", ["We save the fish.", "A dog sees us."]),
        ("II. We save the fish.", ["We save the fish."]),
        ("1.2. We save [b]the fish[/b] :)", ["We save the fish"]),
        ("We &lt;b&gt;save&lt;/b&gt; the fish.", ["We save the fish."]),
        ("We hold 50 km/h at 9 a.m. now.", [f"We hold {FIRST} at {STAND_INS[1]} now."]),
        ("We hold 20 m².", [f"We hold {FIRST}."]),
        *(
            (f"We hold {span} now.", [f"We hold {FIRST} now."])
            for span in ("%.*s", "${a + b}", "{0: >5}", "$user->name", "Ctrl+S", "J&uuml;rgen")
        ),
    ],
)
def test_marks_and_code_go_round_the_model_whole(pipeline, line, seen):
    assert (read(pipeline, line), translate(pipeline, line)[0]) == (seen, line)


def test_a_line_in_capitals_may_have_a_name_that_is_not(pipeline):
    line = "WE SAVE THE FISH FOR McDONALD."
    assert translate(pipeline, line, lambda text: f"So {text}")[0] == f"SO {line.upper()}"


@pytest.mark.parametrize(
    ("line", "written", "expected", "flags"),
    [
        ("A dog.", "Ein Hund", "Ein Hund.", set()),
        ('"A dog sees us."', '"Ein Hund sieht uns.', '"Ein Hund sieht uns."', set()),
        ('We have "a ball".', 'Wir haben "einen Ball.', 'Wir haben "einen Ball.', {"unpaired"}),
    ],
)
def test_punctuation_that_the_model_drops(pipeline, line, written, expected, flags):
    assert translate(pipeline, line, lambda _: written) == (expected, flags)


def test_an_element_does_not_go_round_a_stand_in_that_is_deleted(pipeline):
    written = f"Wir {FIRST} {FIRST}"
    assert "<b></b>" not in translate(pipeline, "%s sees <b>us</b>", lambda _: written)[0]
