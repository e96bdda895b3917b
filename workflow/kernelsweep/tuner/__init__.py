"""The process that supervises workers: it searches, admits and confirms solutions."""
