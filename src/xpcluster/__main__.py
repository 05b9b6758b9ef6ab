from xpcluster.cli import run

run()
