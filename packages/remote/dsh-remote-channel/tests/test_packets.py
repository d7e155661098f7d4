import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_host.remote.packets import Packer, Unpacker
from dsh_portable.errors import HostError

MARK = b"0123456789abcdef"
noise = st.binary(max_size=40) | st.integers(0, len(MARK) - 1).map(lambda size: MARK[:size])


@given(st.binary(max_size=200) | st.just(MARK * 9), st.integers(1, 100), st.data())
def test_noise_between_any_two_packets_is_dropped(sent, step, data):
    packer, unpacker = Packer(MARK, 64), Unpacker(MARK)
    packets = [*packer.pack(sent), packer.last()]
    assert max(map(len, packets)) <= 64
    stream = b"".join(data.draw(noise) + packet for packet in packets) + data.draw(noise)
    heard = [unpacker.feed(stream[at : at + step]) for at in range(0, len(stream), step)]
    assert (b"".join(heard), unpacker.ended) == (sent, True)


@pytest.mark.parametrize("at", [3, 18, 24, 40], ids=["mark", "size", "checksum", "data"])
def test_noise_inside_a_packet_is_never_taken_for_data(at):
    stream = b"".join(Packer(MARK, 64).pack(bytes(100)))
    with pytest.raises(HostError, match="garbled"):
        Unpacker(MARK).feed(stream[:at] + b"hi\n" + stream[at:])
