"""Run the benchmarks, or reproduce the papers, and print the tables that the docs hold."""

import argparse
import importlib
import warnings
from importlib import metadata

from benchmarks import harness, studies

# By name: the module and function, and whether it needs the real studies.
BENCHMARKS = {
    "release": ("release.against_release", True),
    "cores": ("cores.cores", False),
    "graph": ("graph.graph", True),
    "poe": ("graph.closed_form", False),
    "soft-poe": ("soft_poe.few_answers", False),
    "soft-poe-speed": ("soft_poe.speed", True),
    "soft-poe-scale": ("soft_poe.scale", False),
    "artists": ("mkpoe.artists", True),
    "new-artists": ("features.new_artists", True),
    "unseen": ("kernel_weights.unseen_items", True),
    "junk": ("kernel_weights.junk", True),
    "weight-intervals": ("kernel_weights.coverage", False),
    "vectors": ("kernel_weights.vectors", False),
    "pictures": ("features.pictures", True),
    "things-features": ("features.things", True),
    "sparse-designs": ("catalogue.sparse_designs", False),
    "timbre": ("sounds.timbre", True),
    "sound-views": ("sounds.views", False),
    "keep": ("catalogue.keep", True),
    "catalogue": ("catalogue.speed", False),
    "false-winners": ("catalogue.false_winners", False),
    "mkpoe": ("mkpoe.speed", True),
    "mkpoe-scale": ("mkpoe.scale", True),
    "studies": ("direct.held_out_accuracy", True),
    "tags": ("recovery.tags", True),
    "planted": ("recovery.planted_points", False),
    "sizes": ("direct.sizes", False),
    "million": ("release.million", False),
    "direct": ("direct.speed", False),
    "calibration": ("calibration.calibration", False),
    "verdict": ("verdict.verdicts", False),
    "shared-questions": ("held_out.shared_questions", False),
    "threshold": ("held_out.threshold", False),
    "chosen": ("asking.chosen", True),
    "salmon": ("asking.against_salmon", False),
    "forecast": ("asking.forecast", True),
    "choosing-speed": ("asking.speed", False),
    "raters": ("people.raters", True),
    "groups": ("people.groups", False),
    "sparse": ("meanings.sparse", True),
    "mlds": ("meanings.scaling", False),
    "oenn": ("neural.on_cpu", False),
    "oenn-scale": ("neural.scale", False),
    "sdp-and-network": ("sdp_and_network.side_by_side", True),
    "gpu": ("neural.on_gpu", False),
    "everyday": ("everyday.everyday", True),
    "stress": ("everyday.stress", False),
    "floors": ("floors.floors", True),
}
PAPERS = {
    "poe-paper": ("poe_paper.reproduce", False),
    "oenn-paper": ("oenn_paper.reproduce", False),
}

RUNNABLE = BENCHMARKS | PAPERS


def parse_arguments():
    names = ", ".join(RUNNABLE)
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"among {names}; by default, all but the papers")
    parser.add_argument("--quick", action="store_true", help="reproduce a paper at a small size")
    parser.add_argument("--write", action="store_true", help="put the tables into docs/")
    arguments = parser.parse_args()
    if not set(arguments.names) <= set(RUNNABLE):
        parser.error(f"the names are {names}")
    return arguments


def write_into_docs(name, text):
    release = metadata.version("poe-embed")
    footer = f"*Measured by `{name}` on release {release}, with {harness.machine()}.*"
    if harness.record(name, f"{text}\n\n{footer}"):
        harness.record("versions", harness.versions())
    else:
        print(f"\nThe manual does not hold the table {name}.")


def main():
    arguments = parse_arguments()
    warnings.simplefilter("ignore")
    print(f"{harness.machine()}. {harness.versions()}")
    for name in arguments.names or BENCHMARKS:
        path, needs_data = RUNNABLE[name]
        if needs_data and not studies.DATA.is_dir():
            print(f"\n{name}: skipped. Point POE_DATA at the real studies.")
            continue
        module, function = path.split(".")
        run = getattr(importlib.import_module(f"benchmarks.{module}"), function)
        text = run(arguments.quick) if name in PAPERS else run()
        print(f"\n## {name}\n\n{text or 'Not run: this machine lacks what it needs.'}", flush=True)
        if arguments.write and text and not arguments.quick:
            write_into_docs(name, text)


if __name__ == "__main__":
    main()
