def no_samples(trainset, store, params, cores):
    return iter(())


PLUGIN = no_samples
