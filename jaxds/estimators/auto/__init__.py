"""The default method: a pool of the paper's three estimators, weighted by how well the model fits.

1. Constant workers get no weight, and copies share one vote.
2. MultiSPA starts the KL fit, and that starts an EM which is shrunk toward simple workers.
3. Where the Dawid-Skene model holds, EM is the best estimator and has all the weight. The more the
   workers' errors correlate, the more goes to MultiSPA and to a KL fit that keeps the vote's class
   shares, and the more the pooled probabilities are tempered.
4. Where confusion matrices would explain the vote away, the weight moves to one-coin Dawid-Skene.
5. Known answers recalibrate the pool. The models themselves never see them.

`model.pooling` has the formula of the pool.
"""
