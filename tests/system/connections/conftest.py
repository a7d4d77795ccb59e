import pytest

from harness.talk import Talk


@pytest.fixture
def talk(stack):
    """Connects to a node. One connection after another lands on its other I/O thread."""

    def connect(node, protocol=2):
        connection = Talk(stack, node.port)
        if protocol == 3:
            assert connection("HELLO", 3)[0] == "%"
        return connection

    return connect
