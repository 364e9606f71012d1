"""Blocked products and the off switch as given in the settings, which no command can undo."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ConfiguredRestrictions:
    blocked: frozenset[str] = frozenset()
    switched_off: bool = False

    def __or__(self, other: "ConfiguredRestrictions") -> "ConfiguredRestrictions":
        """Combines two settings: whatever either one blocks or switches off stays that way."""
        return ConfiguredRestrictions(
            self.blocked | other.blocked, self.switched_off or other.switched_off
        )


NOTHING_CONFIGURED = ConfiguredRestrictions()
