"""The benchmarks: gates against outside references, and timings beside peers. Run `python -m bench`.

A *gate* is a check that passes or fails. A *peer* is another library that does the same work. A *job* is one call of a
module in `bench/suites`, in a process of its own, and yields *rows*: dicts that are saved as JSON, in a *section*
named after the module. A *suite* is a named list of jobs.

    catalogue.py                   the suites that the command line offers
    jobs.py  worker.py             running jobs
    suites/                        one measurement to a file
    workload.py  enlarge.py        the scenes and motions that are measured
    menagerie.py                   other people's robots, which robots_summary.py sums up
    measure.py  memory.py          time, image error and memory
    references/  ppo/  rl/         the peers' side of each comparison
    report.py                      the JSON
    tables.py  compare.py          the JSON as tables
    page.py  plots.py  docs.py     the HTML report, and the tables in the docs

To add a measurement:

1. Write `bench/suites/NAME.py` with `run(work: Workload, **options) -> Iterator[Row]`.
2. List its jobs under a suite's name in `catalogue.suites`.
3. Give its table a title and columns in `tables.SECTIONS`. A section that is not listed there is saved but not shown.
4. If it times nothing, add it to `jobs.UNTIMED`, so that it may run beside other jobs.
"""

__all__: list[str] = []
