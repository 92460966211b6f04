"""Recognises a model's training data, by content and by patient."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from milscope.cohorts.problems import Problems
from milscope.cohorts.samples import Entry
from milscope.schemas.model_card import TrainingData

Digests = dict[Entry, str]


def describe_training_data(used: Sequence[Entry], offered: Digests) -> TrainingData:
    """Describe the training data for a model's card.

    `offered` includes the slides that could not be embedded, so that those are refused as test slides too.
    """
    patients = len({entry.case for entry in used})
    return TrainingData(
        description=f"{len(used)} slides of {patients} patients.",
        slide_counts=Counter(entry.label for entry in used if entry.value is None),
        slide_sha256s=sorted(offered.values()),
        patient_sha256s=sorted({_sha256(entry.patient) for entry in offered if entry.patient}),
        site_sha256s=sorted({_sha256(entry.site) for entry in used if entry.site}),
        labels=dict(sorted((offered[entry], entry.target_text) for entry in used)),
    )


def check_no_copies(digests: Digests, problems: Problems) -> None:
    first: dict[str, Entry] = {}
    for entry, digest in digests.items():
        if (earlier := first.setdefault(digest, entry)) != entry:
            problems.add(f"It has the same content as {earlier}. Remove one of the two rows.", entry)


def without_the_training_set(digests: Digests, seen: TrainingData) -> Digests:
    """If the table has all the training slides, return the others. Otherwise return all.

    Such a table is the one that trained the model, so its other slides were held out.
    """
    trained_on = set(seen.slide_sha256s)
    if not trained_on <= set(digests.values()):
        return digests
    return {entry: digest for entry, digest in digests.items() if digest not in trained_on}


def groups_unseen(digests: Digests, seen: TrainingData) -> list[Entry]:
    """Return the slides whose group shares no slide and no patient with the model's training data."""
    slides, patients = set(seen.slide_sha256s), set(seen.patient_sha256s)
    known = {
        entry.group
        for entry, digest in digests.items()
        if digest in slides or (entry.patient and _sha256(entry.patient) in patients)
    }
    return [entry for entry in digests if entry.group not in known]


def shares_a_site(entries: Sequence[Entry], seen: TrainingData | None) -> bool | None:
    """Whether the model learned from any of these slides' sites. None if its card does not say."""
    if not seen or not seen.site_sha256s:
        return None
    return not {_sha256(entry.site) for entry in entries if entry.site}.isdisjoint(seen.site_sha256s)


def check_no_leaks(digests: Digests, seen: TrainingData, problems: Problems) -> None:
    slides, patients = set(seen.slide_sha256s), set(seen.patient_sha256s)
    same_slide = [entry for entry, digest in digests.items() if digest in slides]
    same_patient = [
        entry
        for entry, digest in digests.items()
        if digest not in slides and entry.patient and _sha256(entry.patient) in patients
    ]
    if same_slide:
        problems.add("The model learned from these slides, so they are no test. Remove them.", *same_slide)
    if same_patient:
        problems.add(
            "The model learned from other slides of the same patients. Remove these. "
            "If they are other people with the same ids, put the site's name before each id.",
            *same_patient,
        )


def check_not_learned_from(digests: Digests, seen: TrainingData | None, problems: Problems) -> None:
    """Refuse to calibrate on training slides, because the model is overconfident on them."""
    slides = seen.learned_sha256s if seen else set()
    if same_slide := [entry for entry, digest in digests.items() if digest in slides]:
        problems.add("The model's own training slides cannot calibrate it. Remove them.", *same_slide)


def _sha256(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()
