"""Hashes of shoppers' ids, which Redis and the model folder hold in place of the ids."""

from hashlib import blake2b


class Pseudonyms:
    """Hashes a shopper's id to an unsigned 64-bit number.

    Without a secret key, anyone can hash a guessed id and compare the result.
    """

    def __init__(self, key: str = "") -> None:
        secret = blake2b(key.encode()).digest()
        self._keyed = blake2b(key=secret, digest_size=8)
        self._keyed_for_visitors = blake2b(key=secret, digest_size=8, person=b"visitor")
        # Stored beside the pseudonyms, so that a changed key raises an error instead of making
        # every shopper look new.
        self.fingerprint = f"{self('key fingerprint'):016x}"

    def __call__(self, user_id: str) -> int:
        digest = self._keyed.copy()
        digest.update((user_id.lower() if "@" in user_id else user_id).encode())
        return int.from_bytes(digest.digest())

    def visitor(self, visitor_id: str) -> int:
        """A visitor's pseudonym. It differs from that of a shopper with the same id, so that nobody
        can pose as a shopper by setting a cookie.
        """
        digest = self._keyed_for_visitors.copy()
        digest.update(visitor_id.encode())
        return int.from_bytes(digest.digest())
