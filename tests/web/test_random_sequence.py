"""Seeded random edits, decisions, switches and outages, checked against a model of the review."""

import random
from dataclasses import dataclass, field

import pytest
from tests.web.pages import IF_ASKED, slice_spans

# The model has no phrase for the last two, so only a coder can mark them.
WORDS = {
    "M10.9": "gout",
    "J45.909": "asthma",
    "I48.91": "atrial fibrillation",
    "N20.0": "grit",
    "K35.80": "tummy trouble",
}
FILLERS = ["Slept 😀 well.", "𠮷 came by bus.", "Cafe\u0301 visit <b>.", "Shows integrity."]
STEP_COUNT = 50


@dataclass
class ExpectedNote:
    """The lines of a draft, the lines last coded, and the decisions that must exist."""

    lines: list[str]
    coded_lines: list[str] = field(default_factory=list)
    decisions: dict[str, str] = field(default_factory=dict)


def get_status(lines, code):
    if f"Has {WORDS[code]}." in lines:
        return "affirmed"
    return "negated" if f"No {WORDS[code]}." in lines else "absent"


class Session:
    def __init__(self, coder, seed):
        self.coder, self.random = coder, random.Random(seed)
        self.notes, self.is_offline = [], False
        self.checked_span_count = 0
        coder.page.route(
            "**/v1/**", lambda route: route.abort() if self.is_offline else route.fallback()
        )
        for title in ("First.", "Second."):
            if self.notes:
                coder.press("n")
            self.note = ExpectedNote(
                [title, *FILLERS, *(f"Has {each}." for each in WORDS.values())]
            )
            self.notes.append(self.note)
            coder.code_text("\n".join(self.note.lines))
            self.note.coded_lines = list(self.note.lines)

    def finish_request(self):
        """Wait for the result. Only an edit of its own line may end a decision, and visibly."""
        coder, note = self.coder, self.note
        coder.wait_until_idle()
        if self.is_offline:
            return
        reopened = coder["#reopened"].text_content()
        for code, decision in list(note.decisions.items()):
            before, after = get_status(note.coded_lines, code), get_status(note.lines, code)
            if decision == "accepted" and before == "affirmed" != after:
                assert code in reopened
            if before != after and code in reopened:
                del note.decisions[code]
        note.coded_lines = list(note.lines)

    def edit_line(self):
        """Insert, replace or delete a line after the title, and usually code the draft."""
        coder, lines, words = self.coder, self.note.lines, self.random.choice([*WORDS.values()])
        options = [*FILLERS, f"Has {words}.", f"No {words}."]
        new_lines = self.random.choice([[], *([each] for each in options)])
        index = self.random.randrange(1, len(lines) + 1)
        removed_count = self.random.randrange(2)
        if new_lines and words in new_lines[0]:
            # One line per finding, so that `get_status` is unambiguous.
            existing = [i for i, line in enumerate(lines) if line.endswith(f" {words}.")]
            index, removed_count = (existing[0], 1) if existing else (index, 0)
        bounds = ["\n".join(lines[:end]) for end in (index, index + removed_count)]
        lines[index : index + removed_count] = new_lines
        coder["#edit"].click()
        coder["#whole"].evaluate(
            "(box, [before, through]) => box.setSelectionRange(before.length, through.length)",
            bounds,
        )
        if new_lines:
            coder.insert_text(f"\n{new_lines[0]}")
        elif bounds[0] != bounds[1]:
            coder.press("Delete")
        if self.random.random() < 0.2:
            coder.press("Control+a", "Delete", "Control+z")
        assert coder["#whole"].input_value() == "\n".join(lines)
        if self.random.random() < 0.7:
            coder.press("Control+Enter")
            self.finish_request()
        if coder["#close-editor"].is_visible():
            coder["#close-editor"].click()

    def decide_code(self):
        code, decision = self.random.choice([*WORDS]), self.random.choice(["accepted", "rejected"])
        if self.coder.get_row(code).count():
            self.coder.decide_code(code, decision)
            if self.note.decisions.pop(code, None) != decision:
                self.note.decisions[code] = decision

    def add_code(self):
        code = self.random.choice([*WORDS])
        if not self.is_offline and get_status(self.note.coded_lines, code) == "affirmed":
            self.coder.add_code(code, code)
            self.coder.press("f")
            self.coder.insert_text(f"Has {WORDS[code]}")
            self.coder.press("Enter")
            self.note.decisions[code] = "accepted"

    def switch_setting(self):
        self.coder["#setting :not(.editing) > :not(:checked)[value]"].click()
        self.finish_request()

    def switch_model(self):
        is_first = self.coder["#model"].input_value() == "small_en"
        self.coder["#model"].select_option("second_en" if is_first else "small_en")
        self.finish_request()

    def switch_note(self):
        [self.note] = [each for each in self.notes if each is not self.note]
        self.coder["#notes"].select_option(index=1)

    def toggle_outage(self):
        self.is_offline = not self.is_offline and self.random.random() < 0.7

    def check_download(self):
        """Check the downloaded records of both notes, once each has a decision."""
        if not all(note.decisions for note in self.notes):
            return
        coder = self.coder
        records = coder.download_records(IF_ASKED)
        for note in self.notes:
            [record] = [each for each in records if each["text"] == "\n".join(note.coded_lines)]
            decisions = dict.fromkeys(record["codes"], "accepted")
            assert decisions | dict.fromkeys(record["rejected"], "rejected") == note.decisions
            for code, text in slice_spans(record):
                assert text.removeprefix("Has ") == WORDS[code]
                assert get_status(note.coded_lines, code) == "affirmed"
                self.checked_span_count += 1
            affirmed = {c for c in record["codes"] if get_status(note.coded_lines, c) == "affirmed"}
            assert affirmed & {*list(WORDS)[:3]} <= {span["code"] for span in record["spans"]}


@pytest.mark.parametrize("seed", [1, 2])
def test_no_sequence_loses_a_decision_or_exports_a_wrong_span(coder, seed):
    session = Session(coder, seed)
    for _ in session.notes:
        session.add_code()
        session.switch_note()
    actions = [
        *[session.edit_line] * 5,
        *[session.decide_code] * 3,
        *(session.add_code, session.switch_setting, session.switch_model, session.switch_note),
        *(session.toggle_outage, session.check_download),
    ]
    for _ in range(STEP_COUNT):
        session.random.choice(actions)()
        assert coder.get_decisions() == session.note.decisions
        assert coder["#text"].text_content() == "\n".join(session.note.coded_lines)
    session.check_download()
    assert session.checked_span_count > 0


def test_a_span_follows_its_own_occurrence_through_edits_elsewhere(coder):
    """Each case has a marked "gout" among others, and edits that leave its own line alone."""
    generator, cases = random.Random(0), []

    def create_line():
        words = [generator.choice(["😀", "𠮷", "gout", "ragout", "no"]) for _ in range(3)]
        return f"{generator.random():.12f} {' '.join(words)} {generator.random():.12f}\n"

    for _ in range(300):
        marked = f"{generator.random():.12f} gout {generator.random():.12f}\n"
        versions = [[marked, *(create_line() for _ in range(6))]]
        versions.append([marked, *generator.sample(versions[0][1:], 3), create_line()])
        for lines in versions:
            generator.shuffle(lines)
        texts = ["".join(lines) for lines in versions]
        cases.append([(text, text.index(marked) + marked.index("gout")) for text in texts])
    starts = coder.page.evaluate(
        """async cases => {
            const {createOffsetConverter, createSpanMapper} = await import("./static/spans.js");
            return cases.map(([[oldText, start], [newText]]) => {
                const [before, after] = [[{text: oldText}], [{text: newText}]];
                const span = {section: 0, start, end: start + 4};
                const moved = createSpanMapper(before, after)(
                    createOffsetConverter(before).fromCodePoints(span));
                return createOffsetConverter(after).toCodePoints(moved).start;
            });
        }""",
        cases,
    )
    assert starts == [start for _, (_, start) in cases]
