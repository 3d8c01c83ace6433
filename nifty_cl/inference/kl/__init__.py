"""The Kullback-Leibler energy of MGVI and geoVI, and the samples that it averages over."""
