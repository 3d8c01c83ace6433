"""Which names each module path of ``nifty.cl`` offers."""

# Paths that are modules of the same name here.
SHARED_MODULES = ("config", "extra", "pointwise", "random", "utilities")

# A name is looked up in `nifty_cl`, then in `internals`.
NAMES_BY_PATH = {
    "any_array": "AnyArray assert_no_device_copies ALLOWED_WRAPPEES",
    "domain_tuple": "DomainTuple",
    "domains.dof_space": "DOFSpace",
    "domains.domain": "Domain",
    "domains.gl_space": "GLSpace",
    "domains.hp_space": "HPSpace",
    "domains.lm_space": "LMSpace",
    "domains.power_space": "PowerSpace",
    "domains.rg_space": "RGSpace",
    "domains.structured_domain": "StructuredDomain",
    "domains.unstructured_domain": "UnstructuredDomain",
    "ducc_dispatch": "fftn hartley ifftn nthreads set_nthreads vdot",
    "evidence_lower_bound": "estimate_evidence_lower_bound",
    "field": "Field",
    "library.adjust_variances": "do_adjust_variances make_adjust_variances_hamiltonian",
    "library.correlated_fields": "CorrelatedFieldMaker",
    "library.correlated_fields_simple": "SimpleCorrelatedField",
    "library.dynamic_operator": "dynamic_lightcone_operator dynamic_operator",
    "library.light_cone_operator": "LightConeOperator",
    "library.los_response": "LOSResponse apply_erf",
    "library.nft": "Gridder Nufft ShiftedPositionFFT VariablePositionNufft speed_of_light",
    "library.special_distributions": (
        "BetaOperator GammaOperator InverseGammaOperator LaplaceOperator LogInverseGammaOperator"
        " UniformOperator"
    ),
    "library.variational_models": (
        "DiagonalSelector FullCovarianceVI GaussianEntropy LowerTriangularInserter MeanFieldVI"
    ),
    "library.wiener_filter_curvature": "WienerFilterCurvature",
    "linearization": "Linearization",
    "logger": "logger_init logger",
    "minimization.config.optimize_kl_config": "OptimizeKLConfig",
    "minimization.conjugate_gradient": "ConjugateGradient",
    "minimization.descent_minimizers": (
        "DescentMinimizer L_BFGS NewtonCG RelaxedNewton SteepestDescent VL_BFGS"
    ),
    "minimization.energy": "Energy",
    "minimization.energy_adapter": "EnergyAdapter StochasticEnergyAdapter",
    "minimization.iteration_controllers": (
        "AbsDeltaEnergyController DeltaEnergyController EnergyHistory GradInfNormController"
        " GradientNormController IterationController StochasticAbsDeltaEnergyController"
        " append_history"
    ),
    "minimization.kl_energies": "SampledKLEnergy SampledKLEnergyClass draw_samples",
    "minimization.line_search": "LineEnergy LineSearch",
    "minimization.minimizer": "Minimizer",
    "minimization.nonlinear_cg": "NonlinearCG",
    "minimization.optimize_kl": "optimize_kl",
    "minimization.quadratic_energy": "QuadraticEnergy",
    "minimization.sample_list": "ResidualSampleList SampleList SampleListBase",
    "minimization.scipy_minimizer": "L_BFGS_B",
    "minimization.stochastic_minimizer": "ADVIOptimizer",
    "multi_domain": "MultiDomain",
    "multi_field": "MultiField",
    "operator_spectrum": "operator_spectrum",
    "operator_tree_optimiser": "optimise_operator",
    "operators.adder": "Adder",
    "operators.block_diagonal_operator": "BlockDiagonalOperator",
    "operators.chain_operator": "ChainOperator",
    "operators.contraction_operator": "ContractionOperator IntegrationOperator",
    "operators.convolution_operators": "FuncConvolutionOperator",
    "operators.counting_operator": "CountingOperator",
    "operators.diagonal_operator": "DiagonalOperator div_conj2 mul_conj2",
    "operators.distributors": "DOFDistributor PowerDistributor",
    "operators.domain_tuple_field_inserter": "DomainTupleFieldInserter",
    "operators.einsum": "LinearEinsum MultiLinearEinsum",
    "operators.endomorphic_operator": "EndomorphicOperator",
    "operators.energy_operators": (
        "AveragedEnergy BernoulliEnergy CategoricalEnergy EnergyOperator GaussianEnergy"
        " InverseGammaEnergy LikelihoodEnergyOperator PoissonianEnergy QuadraticFormOperator"
        " Squared2NormOperator StandardHamiltonian StudentTEnergy VariableCovarianceGaussianEnergy"
    ),
    "operators.field_zero_padder": "FieldZeroPadder",
    "operators.harmonic_operators": (
        "FFTOperator FFTShiftOperator HarmonicSmoothingOperator HarmonicTransformOperator"
        " HartleyOperator SHTOperator"
    ),
    "operators.inversion_enabler": "InversionEnabler",
    "operators.jax_operator": "JaxLikelihoodEnergyOperator JaxLinearOperator JaxOperator",
    "operators.linear_interpolation": "LinearInterpolator",
    "operators.linear_operator": "LinearOperator",
    "operators.mask_operator": "MaskOperator",
    "operators.matrix_product_operator": "MatrixProductOperator",
    "operators.multifield2vector": "Multifield2Vector",
    "operators.normal_operators": "LognormalTransform NormalTransform",
    "operators.operator": (
        "Operator is_fieldlike is_likelihood_energy is_linearization is_operator"
    ),
    "operators.operator_adapter": "OperatorAdapter",
    "operators.outer_product_operator": "OuterProduct",
    "operators.partial_conjugate": "PartialConjugate",
    "operators.regridding_operator": "RegriddingOperator",
    "operators.sampling_enabler": "SamplingEnabler",
    "operators.sandwich_operator": "SandwichOperator",
    "operators.scaling_operator": "ScalingOperator",
    "operators.selection_operators": "SliceOperator SplitOperator",
    "operators.simple_linear_operators": (
        "ConjugationOperator DomainChangerAndReshaper ExtractAtIndices FieldAdapter"
        " GeometryRemover Imaginizer NullOperator PartialExtractor PrependKey Realizer"
        " SqueezeOperator Variable VdotOperator WeightApplier ducktape"
    ),
    "operators.simplify_for_const": (
        "ConstCollector ConstantEnergyOperator ConstantLikelihoodEnergyOperator ConstantOperator"
        " InsertionOperator"
    ),
    "operators.sum_operator": "SumOperator",
    "operators.transpose_operator": "TransposeOperator",
    "operators.value_inserter": "ValueInserter",
    "plot": "Plot plottable1D plottable2D",
    "probing": "StatCalculator approximation2endo probe_diagonal probe_with_posterior_samples",
    "sugar": (
        "PS_field abs absolute arctan calculate_position clip cos cosh"
        " create_harmonic_smoothing_operator create_power_operator density_estimator domain_union"
        " exec_time exp expm1 exponentiate from_random full full_recursive_operator_tree_profile"
        " get_default_codomain get_signal_variance log log10 log1p makeDomain makeField makeOp"
        " operator_tree_traverse plot_priorsamples power power_analyze reciprocal"
        " recursive_operator_tree_profile sigmoid sign sin sinc single_plot sinh softplus sqrt tan"
        " tanh unitstep"
    ),
}

# What NIFTy 8 has there besides.
NIFTY8_NAMES_BY_PATH = {
    "": "FinuFFT",
    "library.nft": "FinuFFT",
    "sugar": "is_fieldlike is_likelihood_energy is_linearization is_operator",
}
