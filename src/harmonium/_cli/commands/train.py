"""`harmonium train`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from harmonium._cli import outputs, settings, tasks, terminal
from harmonium._cli.options import (
    Columns,
    DataFile,
    Force,
    Reader,
    Seed,
    Sources,
    Target,
    Weighting,
    out_option,
    pair,
    reads_data,
    sizes,
)


@reads_data
def train(
    data: DataFile,
    read: Reader,
    out: Annotated[Path, out_option("MODEL", "Where to save the model.")],
    task: Annotated[
        settings.TaskName | None, Option(help="By default rbm, or dbn for several hidden layers.")
    ] = None,
    target: Target = None,
    columns: Columns = None,
    hidden: Annotated[
        Any, Option(parser=sizes, metavar="N[,N...]", help="The units of each hidden layer.")
    ] = None,
    epochs: Annotated[
        int | None, Option(min=0, metavar="N", help="Passes over the data; if deep, to fine-tune.")
    ] = None,
    pretrain_epochs: Annotated[
        int | None, Option(min=1, metavar="N", help="Passes for each layer of a deep model.")
    ] = None,
    fine_tune: Annotated[
        str | None, Option(metavar="backprop|wake_sleep", help="How to fine-tune a classifier.")
    ] = None,
    objective: Annotated[
        str | None,
        Option(metavar="hybrid|generative|discriminative", help="Classify with one RBM instead."),
    ] = None,
    unlabeled: Annotated[
        Path | None, Option(metavar="FILE", help="More rows, without the target.")
    ] = None,
    seed: Seed = None,
    checkpoint: Annotated[
        Path | None, Option(metavar="FILE", help="Keep progress here, and resume from it.")
    ] = None,
    validation: Annotated[
        Path | None, Option(metavar="FILE", help="Rows to monitor, and not to train on.")
    ] = None,
    early_stopping: Annotated[
        bool, Option("--early-stopping", help="Stop once held-out rows cease to improve.")
    ] = False,
    algorithm: Annotated[
        str | None,
        Option(metavar="auto|pcd|cd|pt|ptt", help="Where an RBM's training gets its samples."),
    ] = None,
    learning_rate: Annotated[
        float | None, Option(metavar="RATE", help="For an RBM, it selects plain SGD.")
    ] = None,
    batch_size: Annotated[int | None, Option(min=1, metavar="N", help="Rows an update.")] = None,
    visible: Annotated[
        str | None,
        Option(
            metavar="bernoulli|spin|gaussian|categorical",
            help="The family of the columns. For ratings: gaussian, softmax or implicit.",
        ),
    ] = None,
    input_range: Annotated[
        Any,
        Option(
            parser=pair(float, ",", "0,16"),
            metavar="LOW,HIGH",
            help="The values that mean off and on.",
        ),
    ] = None,
    device: Annotated[
        str | None, Option(metavar="cpu|cuda|cuda:N|mps", help="A GPU needs PyTorch.")
    ] = None,
    threads: Annotated[
        int | None, Option(min=1, metavar="N", help="By default, one for each core.")
    ] = None,
    quiet: Annotated[bool, Option("--quiet", help="Print only warnings and errors.")] = False,
    force: Force = False,
    labels: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="A label or value for each row, in place of a column. Again for --validation.",
        ),
    ] = None,
    assignments: settings.Settings = None,
    weighting: Weighting = True,
    series: Annotated[
        str | None,
        Option(
            metavar="COLUMN", help="With --task series: the column that names each row's series."
        ),
    ] = None,
    time: Annotated[
        str | None,
        Option(metavar="COLUMN", help="With --task series: the times. By default, any dates."),
    ] = None,
) -> None:
    """Train a model on a data file, and save it.

    Settings that are left out are chosen from the data.
    """
    from harmonium._backends.device import launched_rank
    from harmonium._cli import unfinished

    chosen = settings.parsed(assignments or [])
    inputs = [data, validation, unlabeled, *(labels or [])]
    resuming = checkpoint is not None and unfinished.is_of_run(out, checkpoint)
    outputs.check_file(out, [*inputs, checkpoint], force or resuming)
    if checkpoint:
        outputs.check_file(checkpoint, inputs, force=True)  # `fit` guards it

    sources = Sources(
        data, read, target or [], labels or [], validation, unlabeled, columns, series, time
    )
    model = settings.build(
        task,
        hidden,
        sources,
        chosen,
        n_iter=epochs,
        rbm__n_iter=pretrain_epochs,
        fine_tune=fine_tune,
        objective=objective,
        random_state=seed,
        early_stopping=early_stopping or None,
        algorithm=algorithm,
        learning_rate=learning_rate,
        batch_size=batch_size,
        visible=visible,
        input_range=input_range,
        device=device,
        n_threads=threads,
        verbose=None if "verbose" in chosen else int(not quiet),
    )
    adapter = tasks.task_of(model, out)
    rows, y, others = adapter.inputs(sources)
    if weighting:
        others |= adapter.row_weights(rows, quiet or bool(launched_rank()))

    try:
        model.fit(rows, y, checkpoint=checkpoint, **others)
        if launched_rank():  # rank 0 reports and saves for all
            return
        unfinished.save(model, out, checkpoint)
    except KeyboardInterrupt:
        if not launched_rank():
            terminal.say(unfinished.rescue(model, out, checkpoint))
        raise Exit(130) from None

    try:
        if not quiet:
            terminal.say("Scoring.")
        summary = adapter.summary(rows) | adapter.scores_of_fit(rows, y, others)
        model.save(out)  # now with any log Z that scoring has found
    except BaseException:
        terminal.say(f"Scoring did not end, but the finished model is saved in {out}.")
        raise
    if not quiet:
        terminal.show_facts({**summary, "model": out})
