"""A user's annotations are never evaluated."""


def test_a_rule_may_name_a_type_that_is_not_imported(project):
    project.makepyfile(
        test_typed="""
        import accelcheck

        def differ(rows: OnlyForTypeCheckers, columns: int) -> bool:
            return rows != columns

        @accelcheck.matrix(rows=[1, 2], columns=[1, 2], where=differ)
        def test_size(rows, columns):
            assert rows != columns
        """
    )
    project.runpytest("test_typed.py").assert_outcomes(passed=2)
