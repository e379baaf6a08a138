"""The pytest side of Allure reports."""
