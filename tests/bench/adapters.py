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


def api(module):
    figures = module.measure()
    work = f"The API's 99th percentile while {figures['followers']} clients follow logs"
    return [Row(work, "ms", figures["p99_ms"], target=figures["target_p99_ms"])]


def cluster(module):
    module.ROUNDS = 1  # each takes over a minute, nearly all of it asleep
    figures = module.measure()
    four, one = figures.pop("four_workers_seconds"), figures.pop("one_worker_seconds")
    del figures["ratio"]
    work = f"4 ABIs that each wait {module.WAIT} s, on four workers"
    return [Row(work, "s", four, "one worker", one, 0.35), *_plain("Cluster", figures)]


def _plain(topic, figures):
    """Figures with no peer and no target, whose names give their units."""
    return [Row(f"{topic}: `{name}`", "", value) for name, value in figures.items()]


ADAPTERS = {adapter.__name__: adapter for adapter in (script, verify, api, cluster)}
