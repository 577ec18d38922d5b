"""`pytest bench --tier NAME` selects the jobs to run."""

from bench.catalog import Tier, select_jobs


def pytest_addoption(parser):
    parser.addoption("--tier", default="check", choices=[tier.value for tier in Tier])


def pytest_generate_tests(metafunc):
    if "job" in metafunc.fixturenames:
        jobs = select_jobs(Tier(metafunc.config.getoption("--tier", "check")))
        metafunc.parametrize("job", jobs, ids=[job.id for job in jobs])
