from icdserve.utils import progress


def test_a_log_gets_lines_while_the_job_runs(monkeypatch, capsys):
    with progress.create_progress_bar() as bar:
        task = bar.add_task("Training", total=4)
        bar.advance(task)
        assert capsys.readouterr().err == ""
        monkeypatch.setattr(progress, "LOG_EVERY_SECONDS", 0)
        bar.advance(task)
        assert capsys.readouterr().err == "Training: 50%\n"
