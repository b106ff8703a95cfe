"""Rows for the benchmarks that return their figures by name."""

from tests.bench.measuring import Row, repeats


def script(module):
    figures = module.measure(runs=repeats(3))
    work = f"Cold build of 4 ABIs that each wait {figures['wait']:g} s"
    return [Row(work, "s", figures["package"], "`build_aar_package.py`", figures["script"], 0.3)]


def verify(module):
    module.ROUNDS = repeats(module.ROUNDS)
    figures = module.measure()
    work = "`verify` of ONNX Runtime's AAR"
    return [
        Row(work, "s", figures["verify_seconds"], "`unzip -t`", figures["unzip_seconds"], 1),
        Row("Its peak memory", "MiB", figures["verify_peak_mib"], target=250),
    ]


def cluster(module):
    module.ROUNDS = repeats(module.ROUNDS)
    figures = module.measure()
    four, one = figures["four_workers_seconds"], figures["one_worker_seconds"]
    return [
        Row(f"4 ABIs that each wait {module.WAIT} s, on four workers", "s", four, "one", one),
    ]


ADAPTERS = {adapter.__name__: adapter for adapter in (script, verify, cluster)}
