"""How do a cluster's estimates compare with the time that the finished shards in results/ took?

The time is from a shard's first record to its last, so use runs that were not interrupted.
"""

from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.store.environment import Description
from kernelsweep.store.records import read_records
from kernelsweep.store.run import Run
from kernelsweep.store.shard import Shard
from kernelsweep.tuner.cost import Estimator

print("run shard problems estimated_s measured_s ratio")
for run in Run.all():
    on_cpu = Description.read(run).environment.device["kind"] == "cpu"
    for name in filter(run.is_finished, run.started_shards()):
        shard = Shard.read(run.shard_file(name))
        specs = [LibrarySpec(**spec) for spec in shard.libraries]
        estimator = Estimator(shard.method, specs, on_cpu, 2**60, 2**60)
        estimated = estimator.start_s + sum(estimator.task(task).seconds for task in shard.tasks)
        times = read_records(run, [name], ["measured_at"])["measured_at"].to_pylist()
        if len(times) > 1:
            measured = (max(times) - min(times)).total_seconds()
            figures = f"{estimated:.0f} {measured:.0f} {measured / estimated:.2f}"
            print(run.name, name, len(shard.tasks), figures)
