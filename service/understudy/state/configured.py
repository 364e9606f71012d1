"""Blocks and the switch from the settings. No record in Redis lifts them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ConfiguredRestrictions:
    blocked: frozenset[str] = frozenset()
    switched_off: bool = False

    def __or__(self, other: "ConfiguredRestrictions") -> "ConfiguredRestrictions":
        """The stricter of the two."""
        return ConfiguredRestrictions(
            self.blocked | other.blocked, self.switched_off or other.switched_off
        )


NOTHING_CONFIGURED = ConfiguredRestrictions()
