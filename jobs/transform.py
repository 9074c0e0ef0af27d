"""Submit this to run the transform job: `python jobs/transform.py --config conf/sales.toml`."""

from scalers.cli.main import transform

if __name__ == "__main__":
    transform()
