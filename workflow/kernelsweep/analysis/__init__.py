"""From records to rankings, winners and failures. Knows nothing but records and the plan."""
