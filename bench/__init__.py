"""Benchmarks: gates against outside references, and timings beside peers. Run `python -m bench`.

A *gate* is a check that passes or fails. A *peer* is another library that does the same work. A *job* is one call of a
module in `bench/suites`, in a process of its own, and yields *rows*: dicts that are saved as JSON, in a *section*
named after the module. A *suite* is a named list of jobs.

    catalogue.py                   the suites that the command line offers
    jobs.py  worker.py             running jobs
    suites/                        one measurement to a file
    workload.py  enlarge.py        the scenes and motions that are measured
    menagerie.py                   other people's robots
    measure.py  memory.py          time, image error and memory
    waits/                         the commands and calls that a user waits for
    references/  ppo/  rl/         the peers' side of each comparison
    report/                        the JSON, and from it the tables, a comparison of two runs, and the HTML page

To add a measurement:

1. Write `bench/suites/NAME.py` with `run(work: Workload, **options) -> Iterator[Row]`.
2. List its jobs under a suite's name in `catalogue.suites`.
3. Give its table a title and columns in `report.tables.SECTIONS`, or it is saved but not shown.
4. If it times nothing, add it to `jobs.UNTIMED`, so that it may run beside other jobs.
"""

__all__: list[str] = []
