from xpcluster.engine.portable.mixtures import PortableMixtures


class CpuMixtures(PortableMixtures):
    pass
