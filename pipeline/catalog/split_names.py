"""Recognises a split in the name of a folder or file, such as `train_imgs` or `Testing`."""

import re
from functools import lru_cache
from typing import NamedTuple

HELD_OUT = ("val", "test")
_WORDS = {
    **dict.fromkeys(("train", "training", "训练", "训练集"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "minival", "验证", "验证集"), "val"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout", "测试", "测试集"), "test"),
    "trainval": "trainval",
}
# These also have other meanings, so they count only in a dataset that also names a train split.
_LOOSE_WORDS = {**dict.fromkeys(("dev", "eval", "evaluation"), "val"), "tests": "test"}
_FILLER = (
    r"(?:image|img|photo|picture|pic|scan|frame|sample|label|annotation|instance|file|list|name"
    r"|dataset|set|subset|split)s?|data|obj|autosplit|coco|voc|yolo|xml|json|txt|anns?|gt|dir"
)
_IS_FILLER = re.compile(_FILLER).fullmatch
_WORD = re.compile(rf"(?:{_FILLER})?({'|'.join(_WORDS | _LOOSE_WORDS)})(?:{_FILLER})?")


class SplitName(NamedTuple):
    """The split that a name mentions, and whether the name has no other meaningful word."""

    split: str
    is_plain: bool  # true of `test_imgs`, and false of `final_test`, which may be a station


@lru_cache(maxsize=4096)
def split_in(name: str) -> SplitName | None:
    """The split in one name without its extension. None if it has none, or both train and test."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    tokens = re.findall(r"[^\W\d_]+", spaced.replace("hold-out", "holdout"))
    words = {token: match[1] for token in tokens if (match := _WORD.fullmatch(token))}
    sure = {_WORDS[word] for word in words.values() if word in _WORDS}
    splits = sure or {_LOOSE_WORDS[word] for word in words.values()}
    if splits == {"train", "val"}:
        splits = {"trainval"}
    if len(splits) != 1:
        return None
    is_plain = bool(sure) and all(token in words or _IS_FILLER(token) for token in tokens)
    return SplitName(splits.pop(), is_plain)


def split_name(name: str) -> str | None:
    """`split_in(name).split`, or None if the name has no split."""
    return named.split if (named := split_in(name)) else None
