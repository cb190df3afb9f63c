"""Check that new items were encoded as those of the fit were.

An encoder's record has its ``input``, ``model`` and ``version``. Under the key ``recipe`` it has
its edition, which is the way in which this package prepared the inputs and pooled the outputs.
For grey pictures of over 8 bits, its ``value_range`` has the values of black and white, as JSON.
"""

import json
import os
from collections.abc import Mapping
from typing import Any

from poe.support.advice import worded
from poe_kernels import Kernel, as_features

EncoderRecord = Mapping[str, str]

# No encoder makes these vectors any more. The release that did recorded no edition.
_RETIRED_EDITION = "0.2"


def require_encoded(name: str, fitted: EncoderRecord | None, features: Any) -> None:
    """Refuse a path, texts or tags for a view that was fitted to an encoder's vectors."""
    if not fitted or isinstance(features, Kernel):
        return
    if isinstance(features, str | os.PathLike) or as_features(features, copy=False).counted:
        if is_retired(fitted):
            raise must_fit_again(name, fitted)
        raise ValueError(f"The features {name!r} come from an encoder. Pass {_call_of(fitted)}.")


def compare_encoders(name: str, fitted: EncoderRecord | None, features: Any) -> None:
    """Refuse features that say that they were not made as the fit's were."""
    new = _record_of(features)
    if not fitted or not new:
        return
    if is_retired(fitted) and not is_retired(new):
        raise must_fit_again(name, fitted)

    if fitted["version"] != new["version"] and fitted["model"] != new["model"]:
        source = repr(new["model"])
    elif _edition_of(fitted) != _edition_of(new):
        source = f"it as release {_edition_of(new)} ran it, which prepares or pools in another way"
    elif fitted["version"] != new["version"]:
        source = "another version of it"
    elif _ranges_differ(fitted, new):
        source = f"pictures whose black and white were taken to be {new['value_range']}"
    else:
        return
    remedy = "vectors that were stored with that fit" if is_retired(fitted) else _call_of(fitted)
    raise ValueError(
        f"The model was fitted on features {name!r} from {fitted['model']!r}, but these are from "
        f"{source}. "
        + worded(
            f"Use {remedy}, or fit again. If you know that the vectors are the same, "
            "clear their attrs.",
            "Put back the encoder that the fit had, or fit again.",
        )
    )


def arguments_of(encoder: EncoderRecord) -> dict[str, Any]:
    """Those with which its function encodes new items in the same way."""
    arguments: dict[str, Any] = {"model": encoder["model"]}
    # The version of a model on the hub is its name and its commit.
    name, _, commit = encoder["version"].rpartition(" ")
    if name == encoder["model"]:
        arguments["revision"] = commit
    if "value_range" in encoder:
        arguments["value_range"] = _ranges_of(encoder)
    return arguments


def _ranges_of(encoder: EncoderRecord) -> dict[str, list[float]]:
    return json.loads(encoder.get("value_range", "{}"))


def _ranges_differ(fitted: EncoderRecord, new: EncoderRecord) -> bool:
    before = _ranges_of(fitted)
    after = _ranges_of(new)
    return any(before[numbers] != after[numbers] for numbers in before.keys() & after.keys())


def _record_of(features: Any) -> EncoderRecord | None:
    """An array or a file's table has none."""
    if isinstance(features, Kernel):
        return features.encoder
    return getattr(features, "attrs", {}).get("encoder")


def _edition_of(encoder: EncoderRecord) -> str:
    return encoder.get("recipe", _RETIRED_EDITION)


def is_retired(encoder: EncoderRecord) -> bool:
    return _edition_of(encoder) == _RETIRED_EDITION


def _call_of(encoder: EncoderRecord) -> str:
    arguments = ", ".join(f"{name}={value!r}" for name, value in arguments_of(encoder).items())
    return f"poe.encode_{encoder['input']}(..., {arguments})"


def must_fit_again(name: str, fitted: EncoderRecord) -> ValueError:
    return ValueError(
        f"The model was fitted on features {name!r} from {fitted['model']!r} as release "
        f"{_RETIRED_EDITION} ran it. Items that are encoded now get other vectors, so it cannot "
        "place them. Encode all the items afresh, and fit again. Vectors that you stored from "
        "that release still work."
    )
