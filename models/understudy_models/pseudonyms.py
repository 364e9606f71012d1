"""What stands for a shopper in Redis and in the model folder, in place of their id."""

from hashlib import blake2b


class Pseudonyms:
    """Maps a shopper's id to an unsigned 64-bit number. Without a key, a guess can be confirmed."""

    def __init__(self, key: str = "") -> None:
        secret = blake2b(key.encode()).digest()
        self._keyed = blake2b(key=secret, digest_size=8)
        self._keyed_for_visitors = blake2b(key=secret, digest_size=8, person=b"visitor")
        # Stored beside pseudonyms, so that a different key is an error and not a cold start.
        self.fingerprint = f"{self('key fingerprint'):016x}"

    def __call__(self, user_id: str) -> int:
        digest = self._keyed.copy()
        digest.update((user_id.lower() if "@" in user_id else user_id).encode())
        return int.from_bytes(digest.digest())

    def visitor(self, visitor_id: str) -> int:
        """Unrelated to that of a shopper with the same id, since anyone can set a cookie."""
        digest = self._keyed_for_visitors.copy()
        digest.update(visitor_id.encode())
        return int.from_bytes(digest.digest())
