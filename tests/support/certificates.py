"""A private certificate authority, as files."""

import ssl

import trustme


class Authority:
    def __init__(self, folder, *names):
        folder.mkdir(exist_ok=True)
        authority = trustme.CA()
        issued = authority.issue_cert(*names or ("127.0.0.1", "localhost"))
        self.ca, self.cert, self.key = (folder / f"{name}.pem" for name in ("ca", "cert", "key"))
        authority.cert_pem.write_to_path(self.ca)
        issued.cert_chain_pems[0].write_to_path(self.cert)
        issued.private_key_pem.write_to_path(self.key)
        self.redis_query = f"ssl_ca_certs={self.ca}&ssl_certfile={self.cert}&ssl_keyfile={self.key}"

    def demanding_context(self):
        """For a server that asks its clients for a certificate."""
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.ca)
        context.load_cert_chain(self.cert, self.key)
        context.verify_mode = ssl.CERT_REQUIRED
        return context
