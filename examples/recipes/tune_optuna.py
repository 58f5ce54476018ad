"""Adds trials to a study that any number of tasks share through one file."""

import argparse

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage


def loss(trial):
    return (trial.suggest_float("rate", 0.001, 1, log=True) - 0.1) ** 2


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("journal")
parser.add_argument("--trials", type=int, default=10)
options = parser.parse_args()

storage = JournalStorage(JournalFileBackend(options.journal))
study = optuna.create_study(study_name="rate", storage=storage, load_if_exists=True)
study.optimize(loss, n_trials=options.trials)
print(f"the best of {len(study.trials)} trials has {study.best_params}")
