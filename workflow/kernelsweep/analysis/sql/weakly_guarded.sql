SELECT DISTINCT problem FROM looks WHERE guard = 'rounding';
