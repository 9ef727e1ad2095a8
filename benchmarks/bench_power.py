"""`power` against statsmodels, and how the simulators grow with the number of samples."""

import sys
import time

import numpy as np
from harness import DATA, SHARED, epiblock, measure, report
from support import read_genotypes

BETAS, REPLICATES, PAIRS, SAMPLED_TESTS = 7, 1000, 100, 200
PAPER_STRATEGIES = "notag,tagger,epitag,epitag-paper"


def time_statsmodels(prefix):
    """Print the CPU seconds of one test: two GLM fits on ready design matrices."""
    import statsmodels.api as sm

    genotypes, rng, spent = read_genotypes(prefix), np.random.default_rng(1), 0.0
    status = np.repeat([0.0, 1.0], 1000)
    for _ in range(SAMPLED_TESTS):
        first, second = genotypes[rng.integers([0, 10], [10, 20])][:, rng.permutation(2000)]
        main = [np.ones(2000), first == 1, first == 2, second == 1, second == 2]
        products = [a & b for a in main[1:3] for b in main[3:]]
        designs = np.column_stack(main), np.column_stack(main + products)
        started = time.process_time()
        for design in designs:
            sm.GLM(status, design, family=sm.families.Binomial()).fit().deviance  # noqa: B018
        spent += time.process_time() - started
    print(spent / SAMPLED_TESTS)


def against_statsmodels():
    prefix, answer = DATA / "power_regions", DATA / "power_peer.txt"
    epiblock("simulate", "pairs", "--samples", 2000, "--seed", 1, "--make-bed", prefix, repeats=1)
    measure(sys.executable, __file__, prefix, env={"OPENBLAS_NUM_THREADS": "1"}, stdout=answer)
    per_test = float(answer.read_text())
    peer = per_test * BETAS * REPLICATES * PAIRS
    paper = epiblock("power", "--scenario", 10, "--strategies", PAPER_STRATEGIES, repeats=3)
    report(
        "`power --scenario 10`, the paper's strategies, against two statsmodels fits a test",
        f"{peer / paper.cpu:,.0f}x",
        "2,000x",
        f"{paper.cpu:.2f} s; {per_test * 1000:.1f} ms a test, so {peer:,.0f} s for 700,000",
    )
    whole = epiblock("power", "--scenario", 10)
    report(
        "The same with by-range too, whose 499 draws a study the peer is spared",
        f"{peer / whole.cpu:,.0f}x",
        "2,000x",
        f"{whole.cpu:.2f} s",
    )


def on_real_genes():
    prefix = SHARED / "kg2504_common" / "kg2504_common"
    job = "`power` on ABCB1 x CYP19A1, 98,741 pairs, betas 0 and 1"
    if not prefix.parent.is_dir():
        report(job, "skipped")
        return
    genes = "--ranges", f"{prefix}.genes.tsv", "--region1", "ABCB1", "--region2", "CYP19A1"
    for strategies, replicates in (("notag,tagger,epitag", 200), ("by-range", 10)):
        flags = "--beta", "0,1", "--strategies", strategies, "--replicates", replicates
        timing = epiblock("power", "--bfile", prefix, *genes, *flags, repeats=1)
        per_study = f"{timing.cpu / (2 * replicates) * 1000:.0f} ms a study"
        report(f"{job}: {strategies}", per_study, "", f"{2 * replicates} studies, with start-up")


def growth():
    sizes, timings = (10_000, 100_000, 1_000_000), {"pairs": [], "phenotype": []}
    for samples in sizes:
        prefix, seed = DATA / f"power_{samples}", ("--seed", 1)
        flags = "--samples", samples, "--make-bed", prefix
        timings["pairs"].append(epiblock("simulate", "pairs", *flags, *seed))
        timings["phenotype"].append(epiblock("simulate", "phenotype", "--bfile", prefix, *seed))
    for command, runs in timings.items():
        report(
            f"`simulate {command}`, 10,000, 100,000 and 1,000,000 samples",
            ", ".join(f"{run.cpu:.2f}" for run in runs) + " s",
            "linear time, flat memory",
            ", ".join(f"{run.megabytes:.0f}" for run in runs) + " MB",
        )


def coalescent():
    for rate in ("2e-8", "2e-7", "2e-6"):
        flags = "--recombination", rate, "--seed", 1, "--make-bed", DATA / "power_coalescent"
        timing = epiblock("simulate", "coalescent", *flags, repeats=1)
        job = f"`simulate coalescent`, 10,000 samples x 8,000 SNPs, recombination {rate}"
        report(job, f"{timing.cpu:.1f} s", "practical", f"{timing.megabytes:.0f} MB")


def main():
    against_statsmodels()
    on_real_genes()
    growth()
    coalescent()


if __name__ == "__main__":
    time_statsmodels(sys.argv[1])
