"""The check job: new data against the training statistics."""
