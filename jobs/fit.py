"""Submit this to run the fit job: `python jobs/fit.py --config conf/sales.toml`."""

from scalers.cli.main import fit

if __name__ == "__main__":
    fit()
