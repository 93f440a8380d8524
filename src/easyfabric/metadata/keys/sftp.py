"""The keys that say how to reach an SFTP server."""

from easyfabric.metadata import kinds
from easyfabric.metadata.keys.key import CONNECTION, NOTHING, Key


def _key(name: str, field: str, description: str) -> Key:
    return Key(
        name,
        CONNECTION,
        kinds.LATE_TEXT,
        description,
        shapes=NOTHING,
        field=f"connection.{field}",
        ours=True,
        only_for=("sftp",),
    )


KEYS = (
    _key("Host", "host", "The server's name or address."),
    _key("Port", "port", "The server's port."),
    _key("User", "user", "The account on the server."),
    _key("Password", "password", "The account's password, or the name of the secret that holds it."),
    _key("PrivateKey", "private_key", "The account's private key: its text, its path, or the name of a secret."),
    _key("Passphrase", "passphrase", "The passphrase of `PrivateKey`, or the name of the secret that holds it."),
    _key("HostKey", "host_key", "The server's public key or fingerprint. A server with another key is refused."),
)
