"""The machine and the job: cores, hosts, compiler options, optional libraries and progress."""
