"""Every command and major flag on studies of several shapes, as whole processes.

The cost of reading is that of bed-reader alone decoding the whole .bed, start-up included.
"""

import sys
from pathlib import Path

import bench_ld
import numpy as np
from harness import DATA, epiblock, measure, report

SHAPES = {
    "small": (500, 1000, {}),
    "usual": (2500, 10_000, {}),
    "10x variants": (2500, 100_000, {}),
    "rare": (2500, 10_000, {"least_maf": 0.0002}),
    "10% missing": (2500, 10_000, {"missing": 0.1}),
    "200 samples": (200, 10_000, {}),
    "50,000 samples": (50_000, 3000, {}),
    "2,000 contigs": (2500, 10_000, {"contigs": 2000}),
}
# In braces are the study's files. Jobs that grow with the pairs take a share of the variants.
JOBS = [
    "tag",
    "tag --ld genotype --maf 0.01 --geno 0.2 --hwe 1e-10 --mind 0.2",
    "tag --minimal --extract {tenth}",
    "blocks",
    "blocks --method reverse-delete",
    "epitag --region1 @{gene1} --region2 @{gene2}",
    "epitag --ranges {ranges} --range-pairs {range_pairs}",
    "epistasis --pheno {status}",
    "epistasis --pheno {status} --test dominant --extract {tenth}",
    "epistasis --pheno {trait} --extract {tenth}",
    "epistasis --pheno {status} --covar {covar} --screen 1e-3 --extract {tenth}",
    "epistasis --pheno {status} --ranges {ranges}",
    "epistasis --pheno {status} --ranges {ranges} --range-pairs {range_pairs} --by-range",
    "epistasis --pheno {status} --pairs -",
    "epistasis --pheno {status} --pairs - --adjust --summary {out}.summary --out {out}.gz",
    "simulate phenotype --seed 1",
    "brsvm --pheno {status} --extract {tenth}",
    "power --region1 @{gene1} --region2 @{gene2} --replicates 20 --strategies notag,tagger,epitag",
]
PAIRS, RANGES, GENE = 1_000_000, 2000, 100
READ = """
import sys, numba, bed_reader
bed = bed_reader.open_bed(sys.argv[1], iid_count=int(sys.argv[2]), sid_count=int(sys.argv[3]))
for start in range(0, bed.sid_count, 500):
    bed.read((slice(None), slice(start, start + 500)), dtype="int8", num_threads=1)
"""


def side_files(prefix, samples, variants):
    rng = np.random.default_rng(1)
    members = np.sort(rng.permutation(variants)[: 2 * RANGES])

    def by_sample(values):
        return (f"f{k} s{k} {' '.join(map(str, row))}" for k, row in enumerate(values))

    lines = {
        "status": by_sample(rng.integers(1, 3, (samples, 1))),
        "trait": by_sample(rng.lognormal(size=(samples, 1)).round(4)),
        "covar": by_sample(rng.normal(size=(samples, 5)).round(4)),
        "tenth": (f"v{k}" for k in range(0, variants, 10)),
        "gene1": (f"v{k}" for k in range(GENE)),
        "gene2": (f"v{k}" for k in range(variants - GENE, variants)),
        "ranges": (f"r{k // 2} v{variant}" for k, variant in enumerate(members)),
        "range_pairs": (f"r{k} r{len(members) // 2 - 1 - k}" for k in range(len(members) // 4)),
        "pairs": (f"v{a}\tv{b}" for a, b in rng.integers(variants, size=(PAIRS, 2)).tolist()),
    }
    paths = {name: Path(f"{prefix}.{name}") for name in lines}
    for name, path in paths.items():
        if not path.exists():
            path.write_text("\n".join(lines[name]) + "\n")
    return paths | {"out": DATA / "sweep"}


def main():
    studies, reading = [], []
    for samples, variants, options in SHAPES.values():
        prefix = bench_ld.dataset(samples, variants, **options)
        studies.append((prefix, side_files(prefix, samples, variants)))
        reading.append(measure(sys.executable, "-c", READ, f"{prefix}.bed", samples, variants))
    report("CPU seconds", " | ".join(SHAPES))
    report("reading alone", " | ".join(f"{timing.cpu:.2f}" for timing in reading))
    for job in JOBS:
        timings = []
        for prefix, files in studies:
            words = [word.format(**files) for word in job.split()]
            repeats = 1 if timings else 2  # The first run may compile.
            timings.append(
                epiblock(*words, "--bfile", prefix, stdin=files["pairs"], repeats=repeats)
            )
        name = job.translate(str.maketrans("", "", "{}"))
        peak = f"{max(timing.megabytes for timing in timings):.0f} MB"
        report(f"`{name}`", " | ".join(f"{timing.cpu:.2f}" for timing in timings), peak)
