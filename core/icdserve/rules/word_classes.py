"""Single words that matter to the rules, from `knowledge/LANGUAGE/words.txt`."""

CONJUNCTION = 1 << 0
FILLER = 1 << 1
RIGHT = 1 << 2
LEFT = 1 << 3
BOTH = 1 << 4
VAGUE = 1 << 5
POSITION = 1 << 6
OPEN = 1 << 7
SEQUELA = 1 << 8
NONUNION = 1 << 9
MALUNION = 1 << 10
DELAYED = 1 << 11
TYPE_2 = 1 << 12
STOP = 1 << 13
"""The normalizer's stop words, which no list names."""
NAME_END = 1 << 14
ORGAN = 1 << 15
PREGNANT = 1 << 16
DELIVERED = 1 << 17
INCIDENTAL = 1 << 18
POISONING = 1 << 19
INTAKE = 1 << 20
ACCIDENTAL = 1 << 21
SELF_HARM = 1 << 22
ADVERSE = 1 << 23
CAUSE = 1 << 24
RESULT = 1 << 25
DRUG = 1 << 26
"""The substances of `RuleTables.drugs`."""
SIDE = RIGHT | LEFT | BOTH

CLASSES_BY_NAME = {
    "conjunction": CONJUNCTION,
    "filler": FILLER,
    "right": RIGHT,
    "left": LEFT,
    "both": BOTH,
    "vague": VAGUE,
    "place": POSITION,
    "open": OPEN,
    "sequela": SEQUELA,
    "nonunion": NONUNION,
    "malunion": MALUNION,
    "delayed": DELAYED,
    "type_2": TYPE_2,
    "name_end": NAME_END,
    "organ": ORGAN,
    "pregnant": PREGNANT,
    "delivered": DELIVERED,
    "incidental": INCIDENTAL,
    "poisoning": POISONING,
    "intake": INTAKE,
    "accidental": ACCIDENTAL,
    "self_harm": SELF_HARM,
    "adverse": ADVERSE,
    "cause": CAUSE,
    "result": RESULT,
    "ordinary": 0,
}
