"""Quantities, as people read them."""


def _scaled(number: float, base: int, units: list[str]) -> str:
    for unit in units[:-1]:
        if abs(number) < 999.5:
            return f"{number:.3g} {unit}"
        number /= base
    return f"{number:,.3g} {units[-1]}"


def traffic(count: float) -> str:
    """
    >>> traffic(6.85e9), capacity(96 * 1024), seconds(0.00042), flops(2 * 2048**3)
    ('6.85 GB', '96 KiB', '420 µs', '17.2 GFLOP')
    """
    return _scaled(count, 1000, ["B", "kB", "MB", "GB", "TB", "PB"])


def capacity(count: float) -> str:
    return _scaled(count, 1024, ["B", "KiB", "MiB", "GiB", "TiB"])


def flops(count: float) -> str:
    return _scaled(count, 1000, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP", "EFLOP"])


def seconds(count: float) -> str:
    return _scaled(count * 1e9, 1000, ["ns", "µs", "ms", "s"]) if count else "0 s"
