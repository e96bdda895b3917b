"""Selection tables: a run's winners, and an answer for any problem from them."""
