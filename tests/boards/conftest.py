import pytest
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo


@pytest.fixture
def attach(monkeypatch):
    """Adds a made-up USB port. The computer's own are hidden."""
    ports = []
    monkeypatch.setattr(list_ports, "comports", lambda: ports[::-1])

    def attach(device, kind, location, serial_number=None):
        ports.append(port := ListPortInfo(device, skip_link_detection=True))
        port.vid, port.location, port.serial_number = 0x0403, location, serial_number
        port.pid, port.manufacturer, port.product = kind
        return port

    return attach
