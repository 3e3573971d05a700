"""The ARIMA recurrence, with its history and its features."""
