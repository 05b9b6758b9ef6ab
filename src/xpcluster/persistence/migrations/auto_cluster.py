"""Migrations of `AutoCluster` and its parts."""

from xpcluster.persistence.record import Record


def to_format_2(record: Record) -> None:
    if record.name == "AutoCluster":
        record.add("n_prototypes")


def to_format_3(record: Record) -> None:
    """An older model takes every code for a reading, fills with means, and never pivots a long table."""
    if record.name != "AutoCluster":
        return
    record.add("codes", "long")
    if record.is_fitted:
        record.rename(
            input_columns="_all_names",
            had_column_names="_had_names",
            cleaning="_cleaning",
            cluster_numbers="_numbers",
            centers="_centers",
            novelty="_novelty",
        )
        record.add("imputer")
        record.state["codes_"] = {}
        record.state["summary_"] = {"units": {}, "skipped": [], "codes": {}} | record.state["summary_"]
