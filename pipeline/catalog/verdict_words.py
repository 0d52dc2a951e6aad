"""The words for good and defective in manifests, tags and the names of folders."""

import re

VERDICTS = {
    **dict.fromkeys(("good", "ok", "pass", "clean"), "good"),
    **dict.fromkeys(("defective", "defect", "defects", "ng", "nok", "fail", "bad"), "defective"),
}
# A cell or a tag may also have these words. As a folder's name, they could mean something else.
VERDICT_WORDS = {
    **VERDICTS,
    **dict.fromkeys(("passed", "normal", "nodefect", "nodefects", "defectfree"), "good"),
    **dict.fromkeys(("failed", "faulty", "notok", "reject", "rejected"), "defective"),
}
# The names that can give a folder a verdict. Each task accepts some of them.
FOLDER_WORDS = {
    **VERDICTS,
    "normal": "good",
    **dict.fromkeys(("anomaly", "anomalous", "abnormal", "faulty"), "defective"),
}
# Words that suggest a verdict. In a subfolder's name, they cancel the opposite one from above.
_HINTS = {
    **VERDICT_WORDS,
    **FOLDER_WORDS,
    **dict.fromkeys(("goods", "okay", "accepted", "perfect", "flawless", "intact", "gut"), "good"),
    **dict.fromkeys(("anomalies", "fault", "faults", "rejects", "scrap", "nogood"), "defective"),
}
_NEGATIONS = ("no", "not", "non", "without", "false")
_OPPOSITE = {"good": "defective", "defective": "good"}


def verdicts_mentioned(name: str) -> set[str]:
    """The verdicts that the words in a name suggest: good for `ok_morning` and `defect-free`."""
    words = ["", *re.findall(r"[^\W\d_]+", name.casefold()), ""]
    return {
        _OPPOSITE[_HINTS[word]] if before in _NEGATIONS or after == "free" else _HINTS[word]
        for before, word, after in zip(words, words[1:], words[2:])
        if word in _HINTS
    }
