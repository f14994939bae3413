"""Where to connect to: directly, or through SSH for LG_PROXY and for isolated exporters."""

import os
import re

from microrpc.errors import ConnectError
from microrpc.farm.places import Resource
from microrpc.farm.request import HOST

_SCHEMES = {"raw": "socket", "rfc2217": "rfc2217"}


def route_to_coordinator(address: str) -> str:
    host, _, port = address.rpartition(":")
    return _route(host, int(port), os.environ.get("LG_PROXY"))


def route_to_port(port: Resource) -> str:
    """The target for a NetworkSerialPort that has been acquired."""
    protocol, number = str(port.params.get("protocol", "rfc2217")), port.params["port"]
    if protocol not in _SCHEMES:
        raise ConnectError(f"its serial port has the protocol {protocol!r}, not raw or rfc2217.")
    if not isinstance(number, int) or not 0 < number < 65536:
        raise ConnectError(f"its exporter gives {number!r} as a TCP port.")
    proxy = os.environ.get("LG_PROXY")
    if port.params.get("proxy_required"):
        proxy = _host(port.params.get("proxy"))
    url = f"{_SCHEMES[protocol]}://{_route(_host(port.params.get('host')), number, proxy)}"
    # ser2net does not confirm a change of DTR or RTS on a port that lacks those lines.
    return url + ("?ign_set_control" if protocol == "rfc2217" else "")


def _host(name: object) -> str:
    if isinstance(name, str):
        host = f"[{name}]" if name.count(":") > 1 and not name.startswith("[") else name
        if re.fullmatch(HOST, host, re.ASCII):
            return host
    raise ConnectError(f"its exporter gives {name!r} as a host's name.")


def _route(host: str, port: int, proxy: str | None) -> str:
    if not proxy:
        return f"{host}:{port}"
    from labgrid.util.ssh import sshmanager

    try:
        return f"localhost:{sshmanager.request_forward(proxy, host, port)}"
    except Exception as error:  # labgrid's own, subprocess's and the system's
        raise ConnectError(
            f"cannot reach {host}:{port} through {proxy}: {error}. Check that `ssh {proxy}` works"
            " with no prompt."
        ) from error
