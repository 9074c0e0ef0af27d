"""What jobs tell: their results, drift, and the HTML page."""
