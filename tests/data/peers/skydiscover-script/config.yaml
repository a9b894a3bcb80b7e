language: python
diff_based_generation: false
max_iterations: 7
prompt:
  system_message: task.txt
search:
  database:
    num_islands: 2
evaluator:
  timeout: 60
  cascade_evaluation: false
