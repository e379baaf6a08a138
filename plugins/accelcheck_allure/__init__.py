"""The allure plugin."""
