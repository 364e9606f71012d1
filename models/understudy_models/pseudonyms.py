"""What stands for a shopper in Redis and in the model folder, in place of their id."""

from hashlib import blake2b


class Pseudonyms:
    """Maps a shopper's id to an unsigned 64-bit number. Without a key, a guess can be confirmed."""

    def __init__(self, key: str = "") -> None:
        self._keyed = blake2b(key=blake2b(key.encode()).digest(), digest_size=8)
        # Stored beside pseudonyms, so that a different key is an error and not a cold start.
        self.fingerprint = f"{self('key fingerprint'):016x}"

    def __call__(self, user_id: str) -> int:
        digest = self._keyed.copy()
        digest.update((user_id.lower() if "@" in user_id else user_id).encode())
        return int.from_bytes(digest.digest())
