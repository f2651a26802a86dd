from jaxopt_meta.report.terminal import results_table

THREE = {"peao:groups=4": [[0, 2]], "gwo": [[1e-9, 6]], "hgso": [[3, 3]]}


def test_the_best_is_marked_with_its_ties_beside_real_sizes_and_evaluations(made_up):
    assert results_table(made_up(THREE, numbers=[5])).splitlines() == [
        "CEC2017, D = 10, 2 runs of 1,000 evaluations, seed 0, float64. "
        "Functions are numbered as in the organisers' code.",
        "",
        "            peao:groups=4         gwo        hgso",
        "F5 Best        5.0000E+02* 5.0000E+02* 5.0300E+02",
        "   Mean        5.0100E+02* 5.0300E+02  5.0300E+02",
        "   STD         1.4142E+00  4.2426E+00  0.0000E+00*",
        "Population             52          30          50",
        "Evaluations         1,000       1,000       1,000",
        "",
        "* lowest in its row, or within 1e-08 of it. Evaluations are the mean per run.",
        "hgso rests on a second-hand copy of the authors' code.",
    ]


def test_a_narrow_terminal_gets_blocks_and_loses_no_cell(made_up):
    narrow = results_table(made_up(THREE), width=40)
    assert max(map(len, narrow.splitlines())) <= 40
    assert (narrow.count("E+0"), narrow.count("F1 Best")) == (9, 2)


def test_one_run_of_one_optimizer_has_no_spread_and_no_winner(made_up):
    lines = results_table(made_up({"gwo": [[1]]})).splitlines()
    assert [line.split()[-1] for line in lines[3:6]] == ["1.0100E+02", "1.0100E+02", "-"]


def test_float32_states_the_smallest_error_that_it_resolves(made_up):
    table = results_table(made_up({"gwo": [[0, 1], [0, 1]]}, numbers=[1, 30], dtype="float32"))
    assert "float32 can resolve at the optimum of these functions is 7.6e-06 to 2.4e-04." in table


def test_a_partial_study_says_what_is_missing(made_up):
    lines = results_table(made_up({"gwo": [[1, 2], [3, 4]], "de": [[1], []]})).splitlines()
    assert lines[6].split() == ["F2", "Best", "2.0300E+02", "-"]
    assert ["Fewest", "runs", "2", "1"] in [line.split() for line in lines]
    assert lines[-3] == "3 runs of the study are not finished."
    assert lines[-1] == "The numbers of runs differ: gwo has 2, and de 1."
